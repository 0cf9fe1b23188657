"""The first layer of a table network, which embeds each feature."""
