"""Arrays in, arrays out: no files, printing or images.

Inside this package both factors are tall, W (m×k) and Ht = Hᵀ (n×k). One update then serves
both, and BLAS multiplies fastest in that layout.
"""
