<?php

namespace Headsmith;

use WP_Post;

/** Adds the sidebar and the check before publishing to the block editor. */
final class Editor
{
    /** Each may use those before it. */
    private const SCRIPTS = [
        'text', 'state', 'post', 'draft', 'calls', 'fields', 'picks', 'findings',
        'controls', 'requests', 'suggestions', 'check', 'read-ahead', 'sidebar', 'publishing',
    ];
    private const LIBRARIES = [
        'wp-api-fetch', 'wp-blocks', 'wp-components', 'wp-compose', 'wp-core-data', 'wp-data', 'wp-edit-post',
        'wp-element', 'wp-html-entities', 'wp-i18n', 'wp-plugins',
    ];

    public static function register(string $plugin): void
    {
        add_action('enqueue_block_editor_assets', fn () => self::enqueue($plugin));
    }

    private static function enqueue(string $plugin): void
    {
        $post = get_post();
        if (!$post || get_current_screen()->base !== 'post' || !self::hasHeadline($post)) {
            return;
        }
        // A file's time is its version, so that no browser mixes cached scripts with new ones.
        $versionOf = fn ($file) => (string) filemtime(dirname($plugin) . "/$file");
        $needs = self::LIBRARIES;
        foreach (self::SCRIPTS as $name) {
            $file = "editor/$name.js";
            wp_enqueue_script("headsmith-$name", plugins_url($file, $plugin), $needs, $versionOf($file), true);
            wp_set_script_translations("headsmith-$name", 'headsmith');
            $needs[] = "headsmith-$name";
        }
        wp_enqueue_style('headsmith', plugins_url('editor/sidebar.css', $plugin), [], $versionOf('editor/sidebar.css'));
        $page = wp_json_encode(self::page($post), JSON_HEX_TAG);
        wp_add_inline_script('headsmith-' . self::SCRIPTS[0], "window.headsmithPage = $page;", 'before');
    }

    /** The title of a pattern, a template or a menu is only its name. */
    private static function hasHeadline(WP_Post $post): bool
    {
        $type = get_post_type_object($post->post_type);
        return post_type_supports($type->name, 'title') && ($type->public || !$type->_builtin);
    }

    /** What the scripts start from. */
    private static function page(WP_Post $post): array
    {
        $applied = [];
        foreach (Fields::SLOTS as $slot) {
            if ($all = Picks::applied($post->ID, $slot)) {
                $applied[$slot] = array_map('strval', end($all));
            }
        }
        return [
            'id' => $post->ID,
            'type' => $post->post_type,
            'hasExcerpt' => post_type_supports($post->post_type, 'excerpt'),
            'signInUrl' => wp_login_url(),
            'answers' => (object) array_map(fn ($generations) => $generations[0], Generations::bySlot($post->ID)),
            'applied' => (object) $applied,
        ];
    }
}
