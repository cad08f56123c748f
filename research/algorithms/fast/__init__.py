"""The fast path: the built-in MLPs under PPO, MaskablePPO and A2C, computed by kernels on the CPU.

Torch makes one pass over a whole minibatch for each operation. A kernel takes a chunk of rows through the
networks, the loss and the backward pass while the chunk is in the cache. Weights and optimiser stay torch's.

    architecture   which policies qualify, and their layers
    network        copies weights in and gradients out, and shares the rows out among threads
    update         the epochs and minibatches, and what they log
    passes         the two kernels that Python calls
    heads, categorical, gaussian, losses, layers, products   what those are made of
"""
