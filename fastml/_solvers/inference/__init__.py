"""What a summary needs beyond the fit: limiting models, robust errors and the overdispersion."""
