"""Tables and embeddings that are spread over daemons by key. `tensord.ray` supplies the daemons."""
