# Figures as StarCraft II 4.10 plays SMAC's maps: Legacy of the Void's, although the maps name only Wings of
# Liberty. The agents' units are the maps' own copies, which keep the older health and speed; `as_enemy` gives
# the newer ones. Fields are explained by UnitType in units.py.
baneling: {health: 30, health_regen: 0.2734, radius: 0.375, speed: 2.5, tags: [biological],
  weapon: burst, damage: 20, light_bonus: 15, range: 0.25, period: 0.833, wind_up: 0,
  cooldown_scale: 1, sight: 8}
colossus: {health: 200, shield: 150, armour: 1, radius: 1, wall_radius: 0.5625, speed: 2.25,
  mover: strider, tags: [armoured], fires_when_idle: true,
  weapon: beams, damage: 10, light_bonus: 5, range: 7, period: 1.5, wind_up: 0.0832, range_slop: 0,
  cooldown_scale: 24, sight: 10, mask_range: 7}
hydralisk: {health: 80, as_enemy: {health: 90}, health_regen: 0.2734, radius: 0.625, speed: 2.25,
  tags: [light, biological],
  weapon: missile, missile_speed: 40, hits_air: true, damage: 12, range: 5, period: 0.825, wind_up: 0.208,
  cooldown_scale: 10, sight: 9, mask_range: 5}
marauder: {health: 125, armour: 1, radius: 0.5625, speed: 2.25, tags: [armoured, biological],
  weapon: missile, missile_speed: 20, damage: 10, armoured_bonus: 10, range: 6, period: 1.5, wind_up: 0,
  backswing: 0, cooldown_scale: 25, sight: 10, mask_range: 6}
marine: {health: 45, radius: 0.375, speed: 2.25, tags: [light, biological],
  weapon: instant, hits_air: true, damage: 6, range: 5, period: 0.8608, wind_up: 0.05, backswing: 0.75,
  cooldown_scale: 15, sight: 9, mask_range: 5}
medivac: {health: 150, armour: 1, radius: 0.75, wall_radius: 0.75, speed: 2.75, as_enemy: {speed: 2.5},
  mover: flyer, tags: [armoured], weapon: heal, range: 4,
  cooldown_scale: 200, sight: 11, mask_range: 4}
spine_crawler: {health: 300, health_regen: 0.2734, armour: 2, radius: 0.875, speed: 0, turn_rate: 360,
  tags: [armoured, biological],
  weapon: missile, missile_speed: 32, damage: 25, armoured_bonus: 5, range: 7, period: 1.85, wind_up: 0.3332,
  range_slop: 0, cooldown_scale: 26, sight: 11, mask_range: 7}
stalker: {health: 80, shield: 80, armour: 1, radius: 0.625, wall_radius: 0.5, speed: 2.9531,
  tags: [armoured],
  weapon: missile, hits_air: true, damage: 13, armoured_bonus: 5, range: 6, period: 1.87,
  cooldown_scale: 35, sight: 10, mask_range: 6}
zealot: {health: 100, shield: 50, armour: 1, radius: 0.5, speed: 2.25, tags: [light, biological],
  weapon: blades, damage: 8, range: 0.1, period: 1.2, wind_up: 0,
  cooldown_scale: 22, sight: 9}
zergling: {health: 35, health_regen: 0.2734, radius: 0.375, speed: 2.9531, tags: [light, biological],
  weapon: instant, damage: 5, range: 0.1, period: 0.696,
  cooldown_scale: 11, sight: 8}
