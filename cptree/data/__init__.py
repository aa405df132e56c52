"""From files of text to a prepared task: corpora, parsers, word vectors and their cache."""
