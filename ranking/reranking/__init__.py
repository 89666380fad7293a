"""The stages that change a scored list. A reranker rewrites scores, since a page is in their order."""
