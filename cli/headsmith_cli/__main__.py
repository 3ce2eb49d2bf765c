from headsmith_cli.main import main

main()
