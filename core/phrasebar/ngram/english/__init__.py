"""What Phrasebar knows of English alone. None of it is applied to another language's words."""
