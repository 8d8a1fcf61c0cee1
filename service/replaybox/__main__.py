from replaybox.cli import main

main(prog_name="replaybox")
