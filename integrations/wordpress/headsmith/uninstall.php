<?php

defined('WP_UNINSTALL_PLUGIN') || exit;

require_once __DIR__ . '/src/Fields.php';

(function () {
    $cleanSite = function () {
        delete_option('headsmith');
        delete_option('headsmith_last_failure');
        delete_post_meta_by_key('_headsmith_generations');
        foreach (Headsmith\Fields::SLOTS as $slot) {
            foreach (['applied', 'picked', 'unsent'] as $name) {
                delete_post_meta_by_key(Headsmith\Fields::metaKey($name, $slot));
            }
        }
        wp_clear_scheduled_hook('headsmith_send_picks');
    };
    if (!is_multisite()) {
        $cleanSite();
        return;
    }
    // A large network must exhaust neither PHP's time nor its memory.
    if (function_exists('set_time_limit')) {
        set_time_limit(0);
    }
    ignore_user_abort(true);
    foreach (get_sites(['fields' => 'ids', 'number' => 0]) as $site) {
        switch_to_blog($site);
        $cleanSite();
        restore_current_blog();
        if (wp_cache_supports('flush_runtime')) {
            wp_cache_flush_runtime();
        }
    }
})();
