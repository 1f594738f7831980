"""`setup`: the skill, the plugin and the schedule of keepalive."""
