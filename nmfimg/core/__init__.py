"""Arrays in, arrays out: no files, printing or images.

Four seams keep the parts apart:

    matrix.py   how products with M are made. Once `data.py` has checked M's entries,
                nothing reaches them but through it
    block.py    one factor's ADM update, from MHᵀ and HHᵀ
    loss.py     the matrix to fit next, and the objective
    driver.py   the stages, the history and the best pair; `stopping.py` has its rule

Inside this package both factors are tall, W (m×k) and Ht = Hᵀ (n×k). One update then serves
both, and BLAS multiplies fastest in that layout.
"""
