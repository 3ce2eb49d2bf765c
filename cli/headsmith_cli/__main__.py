from headsmith_cli.main import main

if __name__ == "__main__":  # multiprocessing's workers import this module again.
    main()
