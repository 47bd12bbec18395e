"""Games behind one batched contract. Nothing here imports Paddle or PARL."""
