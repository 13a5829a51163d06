"""Model access: language models, embedders and rerankers, and which of them a store uses."""
