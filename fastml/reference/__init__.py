"""The NumPy twin of every compiled kernel, under the same module, name and signature.

A twin is the plain formula in float64, without the kernel's tricks, so it is also the place to read an algorithm.
Beside each stands what must agree between the two, and how closely.
"""
