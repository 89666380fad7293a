"""The reasons that `explain` adds to a page. One is given only if the score is lower without its features."""
