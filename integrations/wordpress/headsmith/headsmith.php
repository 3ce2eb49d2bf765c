<?php

/**
 * Plugin Name: Headsmith
 * Description: Suggests and checks titles, excerpts and SEO text in the block editor, with your own Headsmith server.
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
require __DIR__ . '/src/ArticleIds.php';
require __DIR__ . '/src/ConnectionTest.php';
require __DIR__ . '/src/Draft.php';
require __DIR__ . '/src/Editor.php';
require __DIR__ . '/src/Fields.php';
require __DIR__ . '/src/Generations.php';
require __DIR__ . '/src/Messages.php';
require __DIR__ . '/src/Origin.php';
require __DIR__ . '/src/Outbox.php';
require __DIR__ . '/src/Picks.php';
require __DIR__ . '/src/Routes.php';
require __DIR__ . '/src/Settings.php';
require __DIR__ . '/src/SettingsPage.php';
require __DIR__ . '/src/Text.php';

ArticleIds::register();
Editor::register(__FILE__);
Outbox::register(__FILE__);
Picks::register();
Routes::register();
Settings::register();
SettingsPage::register(__FILE__);
