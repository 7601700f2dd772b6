"""Work that is handed to threads, and the ambient context that it reads."""
