"""The fast path: the built-in MLPs under PPO, MaskablePPO and A2C, computed by kernels on the CPU.

Torch makes one pass over a whole minibatch for each operation. A kernel takes a chunk of rows through the
networks, the loss and the backward pass while the chunk is in the cache. Weights and optimiser stay torch's.

    architecture   which policies qualify, and the memory that each needs
    network        a policy's twin, which copies its weights, and acts on several threads
    update         what an update logs, and the optimiser's state
    learning       cuts minibatches into pieces for the threads
    epochs         the kernel in which the threads find gradients and take Adam's steps
    passes         the two passes over some rows: one acts, and one finds gradients
    memory         the GRU of `policy.memory`
    heads, categorical, gaussian, losses, layers   what the passes are made of
    replay         the kernels of SAC, TQC, TD3 and DQN, made of these products
    products, vectors   matrix products, in the CPU's vector instructions
    layout         the arrays that the kernels work in

A gradient is the loss's derivative by a weight. A delta is its derivative by a computed value.
"""
