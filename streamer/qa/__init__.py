"""Answers to BioASQ factoid and list questions."""
