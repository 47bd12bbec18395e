"""Outside games behind the batched contract. Each imports its library only when used."""
