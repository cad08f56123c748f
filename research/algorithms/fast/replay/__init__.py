"""The fast path of SAC, TQC, TD3 and DQN. One set of kernels serves all four.

They update after every step, so copying weights to and from torch would cost as much as a small update.
Here a layer has a row for each unit and a column for each sample. Products then read weights as torch lays
them out, and torch's parameters and optimisers can be views of the kernels' memory.

    architecture   which models qualify, and the move of their tensors into that memory
    learner        samples minibatches, starts and joins the threads, and logs
    passes         the two kernels that Python calls: one acts, and one takes an update's tasks
    losses         actions, targets and the deltas of the networks' outputs
    sde            the state-dependent noise of SAC and TQC
    layers         dense layers, their gradients, and Adam
    layout         the arrays that the kernels work in
"""
