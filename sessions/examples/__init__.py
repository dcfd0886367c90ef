"""Real sessions, installed as pgterm.examples. make.sh holds the commands that made them."""
