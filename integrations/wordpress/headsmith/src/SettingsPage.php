<?php

namespace Headsmith;

/** Settings → Headsmith. */
final class SettingsPage
{
    private const TEST = 'headsmith_test';

    public static function register(string $plugin): void
    {
        add_action('admin_menu', function () {
            add_options_page('Headsmith', 'Headsmith', 'manage_options', Settings::OPTION, [self::class, 'page']);
        });
        add_filter('plugin_action_links_' . plugin_basename($plugin), function ($links) {
            $url = esc_url(admin_url('options-general.php?page=' . Settings::OPTION));
            return ["<a href=\"$url\">" . esc_html__('Settings', 'headsmith') . '</a>'] + $links;
        });
    }

    /** Each setting's label, input type and help. */
    private static function fields(): array
    {
        return [
            'url' => [
                __('Address', 'headsmith'),
                'url',
                __('Of the HTTP port (not gRPC’s), from this server, such as http://127.0.0.1:8080.', 'headsmith'),
            ],
            'evaluator_url' => [
                __('Evaluator’s address', 'headsmith'),
                'url',
                __('Only if the evaluator runs apart from the generator.', 'headsmith'),
            ],
            'token' => [
                __('Token', 'headsmith'),
                'password',
                __('It needs the scopes suggest and record. Enter it again only for a new address.', 'headsmith'),
            ],
            'brand' => [
                __('Brand', 'headsmith'),
                'text',
                __('Selects the house style and the model. An export of this site uses the site’s title.', 'headsmith'),
            ],
            'slot' => [__('Slot', 'headsmith'), 'text', __('Its lengths apply to titles. Optional.', 'headsmith')],
            'id_prefix' => [
                __('Prefix for article ids', 'headsmith'),
                'text',
                __('Only for separate installations that share a brand, since their post ids overlap.', 'headsmith'),
            ],
        ];
    }

    public static function page(): void
    {
        echo '<div class="wrap"><h1>Headsmith</h1>';
        $refused = Settings::takeRefused();
        if (!$refused && wp_verify_nonce($_GET[self::TEST] ?? '', self::TEST)) {
            foreach (ConnectionTest::run() as [$kind, $message]) {
                self::notice($kind, $message);
            }
        }
        self::showUndelivered();
        if ($obstacle = Api::obstacle()) {
            self::notice('error', $obstacle);
        }
        if (!Settings::isUserTrusted()) {
            $who = __('A network administrator sets the address, the token, the brand and the prefix.', 'headsmith');
            self::notice('info', $who);
        }
        echo '<form method="post" action="options.php"><table class="form-table" role="presentation">';
        foreach (self::fields() as $name => [$label, $type, $help]) {
            if ($type === 'text' || Settings::isUserTrusted()) { // An address may hold a password too.
                self::row($name, $label, $type, $help, $refused);
            }
        }
        echo '</table>';
        settings_fields(Settings::OPTION);
        // After saving, WordPress goes to the page that the pressed button names.
        $page = admin_url('options-general.php?page=' . Settings::OPTION);
        $button = '<button class="button %s" name="_wp_http_referer" value="%s">%s</button> ';
        $testing = add_query_arg(self::TEST, wp_create_nonce(self::TEST), $page);
        echo '<p class="submit">';
        printf($button, 'button-primary', esc_url($testing), esc_html__('Save and test', 'headsmith'));
        printf($button, '', esc_url($page), esc_html__('Save only', 'headsmith'));
        echo '</p></form></div>';
    }

    private static function showUndelivered(): void
    {
        if ($count = count(Outbox::waiting())) {
            /* translators: %d is a count. */
            $waiting = _n('%d pick waits to be sent.', '%d picks wait to be sent.', $count, 'headsmith');
            self::notice('warning', sprintf($waiting, $count) . ' ' . get_option('headsmith_last_failure'));
        }
        $postsByCause = [];
        foreach (Outbox::setAside() as ['post' => $post, 'pick' => $pick]) {
            $postsByCause[$pick['set_aside']][$post] = $post;
        }
        /* translators: 1 is a list of post ids, and 2 is the cause, in English. */
        $refused = __('Headsmith set aside a pick (post %1$s): %2$s. “Save and test” sends it again.', 'headsmith');
        foreach ($postsByCause as $cause => $posts) {
            self::notice('error', sprintf($refused, implode(', ', $posts), $cause));
        }
    }

    private static function row(string $name, string $label, string $type, string $help, ?array $typed): void
    {
        $isSecret = $type === 'password';
        $value = $typed && !Settings::isFixed($name) ? $typed[$name] : Settings::get($name);
        if (Settings::isFixed($name)) {
            /* translators: %s is the name of a constant. */
            $help = sprintf(__('Only %s in wp-config.php sets this.', 'headsmith'), 'HEADSMITH_' . strtoupper($name));
        }
        printf(
            '<tr><th scope="row"><label for="%1$s">%2$s</label></th><td><input id="%1$s" name="headsmith[%1$s]" '
            . 'type="%3$s" value="%4$s" placeholder="%5$s" class="regular-text" autocomplete="%6$s" %7$s>'
            . '<p class="description">%8$s</p></td></tr>',
            esc_attr($name),
            esc_html($label),
            esc_attr($type),
            esc_attr($isSecret ? '' : $value),
            $isSecret && Settings::get($name) ? esc_attr__('Saved', 'headsmith') : '',
            $isSecret ? 'new-password' : 'off',
            disabled(Settings::mayChange($name), false, false),
            esc_html($help)
        );
    }

    private static function notice(string $kind, string $message): void
    {
        printf('<div class="notice notice-%s"><p>%s</p></div>', esc_attr($kind), esc_html($message));
    }
}
