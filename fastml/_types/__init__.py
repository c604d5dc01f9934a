"""The types that kernels, their twins and their callers share. They hold no arithmetic."""
