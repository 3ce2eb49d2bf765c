<?php

defined('WP_UNINSTALL_PLUGIN') || exit;

delete_option('headsmith');
delete_option('headsmith_last_failure');
foreach (['generations', 'applied', 'picked', 'unsent'] as $name) {
    delete_post_meta_by_key("_headsmith_$name");
}
