<?php

defined('WP_UNINSTALL_PLUGIN') || exit;

(function () {
    $cleanSite = function () {
        delete_option('headsmith');
        delete_option('headsmith_last_failure');
        foreach (['generations', 'applied', 'picked', 'unsent'] as $name) {
            delete_post_meta_by_key("_headsmith_$name");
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
