# @package wrappers.render_monitor
name: render_monitor
gif_seconds: 60
window: false
