from dhgeep.cli import main

main()
