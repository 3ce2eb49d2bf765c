<?php

/**
 * Plugin Name: Headsmith
 * Description: Suggests and checks headlines in the block editor, with your own Headsmith server.
 * Version: 0.1.0
 * Requires at least: 6.1
 * Requires PHP: 7.4
 * License: Apache-2.0
 * Text Domain: headsmith
 * Update URI: false
 */

namespace Headsmith;

defined('ABSPATH') || exit;

require __DIR__ . '/src/Api.php';
require __DIR__ . '/src/Editor.php';
require __DIR__ . '/src/Picks.php';
require __DIR__ . '/src/Settings.php';

Editor::register(__FILE__);
Picks::register(__FILE__);
Settings::register(__FILE__);
