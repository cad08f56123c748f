# @package wrappers.pocket_cost
name: pocket_cost
cost: 0.5
most_cells: null
