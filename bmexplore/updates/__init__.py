"""Update rules, and the algorithms that are made of them."""
