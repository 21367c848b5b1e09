"""What is known from outside a corpus: word vectors, frequencies and WordNet."""
