from newsjury.cli import main

main()
