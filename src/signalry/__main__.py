from signalry.cli.app import main

main()
