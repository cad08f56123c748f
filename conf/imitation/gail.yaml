name: gail
demos: null
action_repeat: null
held_out: 0.0
batch_size: 64
learning_rate: 1.0e-3
epochs: 0
cloning_weight: 0.0
fade: 0.5
reward_weight: 1.0
game_reward_weight: 1.0
net_arch: [64, 64]
use_actions: true
