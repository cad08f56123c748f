"""The fast path: the built-in MLPs under PPO, MaskablePPO and A2C, computed by kernels on the CPU.

Torch makes one pass over a whole minibatch for each operation. A kernel takes a chunk of rows through the
networks, the loss and the backward pass while the chunk is in the cache. Weights and optimiser stay torch's.

    architecture, path    which policies qualify, and keeping a twin true to its policy
    network               the twin: copies weights in, and shares the rows out among threads
    update, optimisers    the epochs and minibatches, what they log, and the steps of the weights
    passes                the two kernels that Python calls
    heads, cells, categorical, gaussian, losses, layers   what those are made of
    products, sparse, vectors   matrix products, in the CPU's vector instructions
    layout, allocation    the memory that the kernels work in
"""
