from fixpredict.cli.app import main

main()
