"""The web keyboard and the reply box, both built on the JavaScript client."""
