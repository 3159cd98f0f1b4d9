from phrasebar.cli.main import main

main()
