"""What every other package may use: attribute names, recorded values, numbers, errors and warnings."""
