# Maps that are not SMAC's, each written as a user's map file is.

# The raider runs at one of the four allies, drawn at random. The guard is all but blind, and has time to reach one post.
distress_call:
  limit: 14
  units:
    guard: {like: zealot, health: 1000, damage: 30, sight: 0.5, mask_range: 2.5}
    post: {like: zealot, health: 1000, speed: 0, damage: 0, sight: 24, mask_range: 0.1}
    raider: {like: zergling, health: 50, health_regen: 0, speed: 4.9}
  allies:
    - {unit: guard, at: [16, 14]}
    - {unit: post, at: [8, 14]}
    - {unit: post, at: [16, 22]}
    - {unit: post, at: [24, 14]}
  enemies:
    - {unit: raider, at: [17, 28]}
  hunt: random
