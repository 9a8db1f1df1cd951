"""What every route shares: the request, its lifecycle, and the kinds of response."""
