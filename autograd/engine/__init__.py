"""Values, the operation table and the backward pass. This package imports nothing else of valuegrad."""
