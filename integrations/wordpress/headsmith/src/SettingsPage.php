<?php

namespace Headsmith;

/** Settings → Headsmith, with its connection test. */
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
        if (isset($_POST[self::TEST]) && check_admin_referer(self::TEST)) {
            self::test();
        }
        if ($count = count(Outbox::unsent())) {
            /* translators: %d is a count. */
            $waiting = _n('%d pick waits to be sent.', '%d picks wait to be sent.', $count, 'headsmith');
            self::notice('warning', sprintf($waiting, $count) . ' ' . get_option('headsmith_last_failure'));
        }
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
                self::row($name, $label, $type, $help);
            }
        }
        echo '</table>';
        settings_fields(Settings::OPTION);
        submit_button();
        echo '</form><form method="post">';
        wp_nonce_field(self::TEST);
        submit_button(__('Test the saved settings', 'headsmith'), 'secondary', self::TEST);
        echo '</form></div>';
    }

    private static function row(string $name, string $label, string $type, string $help): void
    {
        $isSecret = $type === 'password';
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
            esc_attr($isSecret ? '' : Settings::get($name)),
            $isSecret && Settings::get($name) ? esc_attr__('Saved', 'headsmith') : '',
            $isSecret ? 'new-password' : 'off',
            disabled(Settings::mayChange($name), false, false),
            esc_html($help)
        );
    }

    /** Checking a headline tries the token, the brand and the slot, and stores nothing. */
    private static function test(): void
    {
        $checked = Api::generator('/v1/check', [
            'article' => ['body' => 'This is a test.', 'brand' => Settings::get('brand')],
            'headline' => 'A test',
            'slot' => Settings::get('slot'),
            'skip_scores' => true,
        ]);
        if (is_wp_error($checked)) {
            self::notice('error', __('Suggestions do not work:', 'headsmith') . ' ' . $checked->get_error_message());
        } else {
            self::notice('success', __('Suggestions work. Model:', 'headsmith') . " {$checked['model_version']}");
        }
        if (is_wp_error($recorded = Api::record([]))) {
            self::notice('error', __('Picks cannot be recorded:', 'headsmith') . ' ' . $recorded->get_error_message());
        } else {
            self::notice('success', __('Picks can be recorded.', 'headsmith'));
            Outbox::send();
        }
    }

    private static function notice(string $kind, string $message): void
    {
        printf('<div class="notice notice-%s"><p>%s</p></div>', esc_attr($kind), esc_html($message));
    }
}
