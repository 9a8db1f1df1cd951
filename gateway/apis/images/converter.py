"""The program that converts one large image. It reads the work, and writes the picture or its flaw."""

import pickle
import sys

from adapters.images.codec import BadImage

if __name__ == "__main__":
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except BadImage as flaw:
        outcome = flaw
    pickle.dump(outcome, sys.stdout.buffer)
