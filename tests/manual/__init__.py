"""What the tests of the docs share: the pages, parsed, and a reader who types their examples in."""
