"""The processes of `vertex-gateway serve`, and every use of uvicorn's internals."""
