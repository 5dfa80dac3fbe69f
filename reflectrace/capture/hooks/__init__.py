"""Where reflectrace attaches to other libraries: HTTP clients and worker pools."""
