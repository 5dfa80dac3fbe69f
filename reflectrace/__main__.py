from reflectrace.cli.main import main

main()
