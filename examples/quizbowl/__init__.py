"""Quiz bowl: a guesser reads the question word by word, and a buzzer decides when to answer."""
