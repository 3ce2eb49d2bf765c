from headsmith_cli.main import main

if __name__ == "__main__":  # Worker processes import this again.
    main()
